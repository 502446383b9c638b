"""One event in plain words. The words are text, never markup: whoever shows them must escape them."""
