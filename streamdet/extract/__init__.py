"""Takes a part out of a stream for a decoder: a channel, or each burst, raw or corrected."""
