"""Blocks that bound what runs inside them. They use only public names, so you could write them."""
