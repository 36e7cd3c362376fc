"""Learning the operations of a theory on latents, from examples of them or from random terms."""
