"""Publishers, subscriptions and the intra-process bus."""
