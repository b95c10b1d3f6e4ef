"""The public calls, and the two kinds of group that they run on."""
