"""What follows from each message. No I/O, no clock: `decide` only judges, and `evolve` only remembers."""
