"""From a request to a result: refusing what cannot work, recovering, and giving the engine its benches."""
