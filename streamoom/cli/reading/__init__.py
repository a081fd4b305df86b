"""Turns a file or a pipe into batches of rows. `reader.Reader` puts the steps together."""
