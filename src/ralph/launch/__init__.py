"""From a request to a result: refusing what cannot work, recovering, starting the engine, and steering it."""
