# Intersection and union of planar sets, computed on the latents of a frozen autoencoder.

model MinMax of DistributiveLattice {
  algebra transport(vectors(dim=144, meet=min(x, y), join=max(x, y)), flow=coupling(layers=2))
  exact all
  train epochs=8, batch=64, clip=1
}

# The baselines learn from the same terms. `check` leaves their laws without a penalty.

model SymmetricMlp of DistributiveLattice {
  algebra networks(dim=144, hidden=[512], symmetric=true)
  check all
  train epochs=8, batch=64, clip=1
}

model PlainMlp of DistributiveLattice {
  algebra networks(dim=144, hidden=[512])
  check all
  train epochs=8, batch=64, clip=1
}
