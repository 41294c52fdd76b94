-- What each digest was taken over, as JSON. The contents that they name are blobs.
CREATE TABLE candidates (digest TEXT PRIMARY KEY, manifest TEXT NOT NULL) STRICT;
CREATE TABLE oracles (digest TEXT PRIMARY KEY, manifest TEXT NOT NULL) STRICT;
CREATE TABLE environments (digest TEXT PRIMARY KEY, manifest TEXT NOT NULL) STRICT;

CREATE TABLE runs (
    id TEXT PRIMARY KEY,
    finished TEXT NOT NULL,
    verdict TEXT NOT NULL,
    candidate TEXT NOT NULL REFERENCES candidates,
    -- A lone execution has no oracle, and may have an input.
    oracle TEXT REFERENCES oracles,
    input TEXT,
    environment TEXT NOT NULL REFERENCES environments,
    -- The whole report as JSON, evidence included.
    report TEXT NOT NULL
) STRICT;

-- A cache of the digests of toolchain files. A row counts only while the file's stamp is the same.
CREATE TABLE file_digests (path BLOB PRIMARY KEY, stamp TEXT NOT NULL, digest TEXT NOT NULL) STRICT, WITHOUT ROWID;
