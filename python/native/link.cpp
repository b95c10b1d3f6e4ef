// A Python process's messages to `rankwise sim` about itself.
