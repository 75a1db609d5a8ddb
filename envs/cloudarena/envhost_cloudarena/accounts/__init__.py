"""Where an episode's account comes from: the generator, or a user's own fleet."""
