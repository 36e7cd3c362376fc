"""The network of `particles`: sets, who meets whom, and the messages between them."""
