-- On a coordinator: the current environment of each language.
CREATE TABLE current_environments (language TEXT PRIMARY KEY, record TEXT NOT NULL) STRICT;
