-- The newest token of each name. `selector` is the public part of the token, and `hash` is the SHA-256 of all of it.
CREATE TABLE tokens (name TEXT PRIMARY KEY, selector TEXT NOT NULL UNIQUE, hash TEXT NOT NULL, record TEXT NOT NULL) STRICT;
