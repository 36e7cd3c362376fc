# The symmetries of the square act on the latents of a frozen autoencoder:
# r is a quarter turn of the image, and f a mirror.

model Transported of Dihedral(4) {
  algebra transport(representation(dim=6), dim=64, flow=coupling(layers=4, hidden=[128]))
  exact all
  train epochs=3, batch=128, clip=1
}

# The baselines have a free network for each generator.

theory TurnAndMirror {
  op r(z)
  op f(z)
  law rotation(z):   r(r(r(r(z)))) = z
  law reflection(z): f(f(z)) = z
  law reversal(z):   r(f(r(f(z)))) = z
}

model FreeMlp of TurnAndMirror {
  algebra networks(dim=64, hidden=[256])
  check all
  train epochs=3, batch=128, clip=1
}

model PenalizedMlp of TurnAndMirror {
  algebra networks(dim=64, hidden=[256])
  regularize all with weight=0.01
  train epochs=3, batch=128, clip=1
}
