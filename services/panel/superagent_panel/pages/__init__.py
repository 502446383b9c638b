"""What each page reads. None of them changes anything."""
