"""One module a verb, named as in `lowering.rules`, with a class for each physical operator."""
