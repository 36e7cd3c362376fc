"""String rewriting: completion, normal forms and the elimination of generators."""
