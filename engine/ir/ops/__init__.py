"""The kinds of node, under Glow's names where Glow has them."""
