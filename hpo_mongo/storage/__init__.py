"""Where trials live: one state machine over a memory store and a MongoDB store."""
