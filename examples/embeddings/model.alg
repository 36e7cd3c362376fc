# Intersection and union on the raw embeddings of two pretrained encoders.
# The transported models use every default.

model SentencesTransport of DistributiveLattice {
  algebra transport(vectors(dim=384, meet=min(x, y), join=max(x, y)))
  exact all
}

model PicturesTransport of DistributiveLattice {
  algebra transport(vectors(dim=512, meet=min(x, y), join=max(x, y)))
  exact all
}

# The baselines learn from the same examples. `check` leaves their laws without a penalty.

model SentencesNetworks of DistributiveLattice {
  algebra networks(dim=384, symmetric=true)
  check all
}

model PicturesNetworks of DistributiveLattice {
  algebra networks(dim=512, symmetric=true)
  check all
}
