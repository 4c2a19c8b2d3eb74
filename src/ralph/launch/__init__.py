"""From a request to a result: refusing what cannot work, recovering, starting the engine, and steering it.

Commands that change a finished run's work, such as `redo` and `merge`, are here too.
"""
