UPDATE oracles SET manifest = json_set(manifest, '$.revision', 1);

-- Who started it. Null for a run from before there were roles.
ALTER TABLE runs ADD COLUMN uid INTEGER;
-- For garbage collection, which asks whether any run still refers to a manifest.
CREATE INDEX runs_by_candidate ON runs (candidate);
CREATE INDEX runs_by_oracle ON runs (oracle);
CREATE INDEX runs_by_environment ON runs (environment);
CREATE INDEX runs_by_age ON runs (finished);

-- Below, `record` is the row as JSON; the other columns are for finding and joining it.
-- An entry's number also orders what the entry is about.
CREATE TABLE history (number INTEGER PRIMARY KEY, problem TEXT, record TEXT NOT NULL) STRICT;
CREATE INDEX history_by_problem ON history (problem);

CREATE TABLE versions (
    problem TEXT NOT NULL,
    version INTEGER NOT NULL,
    content TEXT NOT NULL,
    record TEXT NOT NULL,
    -- What `content` was taken over.
    manifest TEXT NOT NULL,
    PRIMARY KEY (problem, version),
    UNIQUE (content, problem)
) STRICT;

-- The current version of each problem, since which entry, and the one that was current before it.
CREATE TABLE problems (
    name TEXT PRIMARY KEY,
    version INTEGER NOT NULL,
    previous INTEGER,
    since INTEGER NOT NULL REFERENCES history,
    FOREIGN KEY (name, version) REFERENCES versions,
    FOREIGN KEY (name, previous) REFERENCES versions
) STRICT, WITHOUT ROWID;

CREATE TABLE reviews (
    number INTEGER PRIMARY KEY REFERENCES history,
    id TEXT NOT NULL UNIQUE,
    problem TEXT NOT NULL,
    version INTEGER NOT NULL,
    candidate TEXT NOT NULL REFERENCES candidates,
    oracle TEXT NOT NULL REFERENCES oracles,
    environment TEXT NOT NULL REFERENCES environments,
    record TEXT NOT NULL,
    FOREIGN KEY (problem, version) REFERENCES versions
) STRICT;
CREATE INDEX reviews_by_problem ON reviews (problem);
CREATE INDEX reviews_by_candidate ON reviews (candidate, problem);
CREATE INDEX reviews_by_oracle ON reviews (oracle);
CREATE INDEX reviews_by_environment ON reviews (environment);

-- The names that each review gave its candidate.
CREATE TABLE names (
    problem TEXT NOT NULL,
    name TEXT NOT NULL,
    review INTEGER NOT NULL REFERENCES reviews,
    PRIMARY KEY (problem, name, review)
) STRICT, WITHOUT ROWID;

-- The example solution that a reviewed source came to equal only in a later version.
CREATE TABLE adoptions (review INTEGER PRIMARY KEY REFERENCES reviews, example TEXT NOT NULL) STRICT;

CREATE TABLE revocations (review TEXT PRIMARY KEY REFERENCES reviews (id), record TEXT NOT NULL) STRICT;

CREATE TABLE results (
    number INTEGER PRIMARY KEY REFERENCES history,
    id TEXT NOT NULL UNIQUE,
    problem TEXT NOT NULL REFERENCES problems,
    review TEXT NOT NULL REFERENCES reviews (id),
    run TEXT NOT NULL REFERENCES runs,
    record TEXT NOT NULL
) STRICT;
CREATE INDEX results_by_problem ON results (problem);
CREATE INDEX results_by_run ON results (run);

CREATE TABLE budgets (
    number INTEGER PRIMARY KEY REFERENCES history,
    id TEXT NOT NULL UNIQUE,
    problem TEXT NOT NULL REFERENCES problems,
    record TEXT NOT NULL
) STRICT;
CREATE INDEX budgets_by_problem ON budgets (problem);

-- The runs that cost an attempt. A row outlives its run, so that garbage collection gives none back.
CREATE TABLE attempts (number INTEGER PRIMARY KEY, budget TEXT NOT NULL REFERENCES budgets (id), record TEXT NOT NULL) STRICT;
CREATE INDEX attempts_by_budget ON attempts (budget);

-- The blobs that a uid has sent, and so may name even if it may not see hidden cases.
CREATE TABLE uploads (uid INTEGER NOT NULL, digest TEXT NOT NULL, at TEXT NOT NULL, PRIMARY KEY (uid, digest)) STRICT, WITHOUT ROWID;

CREATE TRIGGER history_no_update BEFORE UPDATE ON history BEGIN SELECT RAISE(ABORT, 'history is append-only'); END;
CREATE TRIGGER history_no_delete BEFORE DELETE ON history BEGIN SELECT RAISE(ABORT, 'history is append-only'); END;
CREATE TRIGGER versions_no_update BEFORE UPDATE ON versions BEGIN SELECT RAISE(ABORT, 'versions is append-only'); END;
CREATE TRIGGER versions_no_delete BEFORE DELETE ON versions BEGIN SELECT RAISE(ABORT, 'versions is append-only'); END;
CREATE TRIGGER reviews_no_update BEFORE UPDATE ON reviews BEGIN SELECT RAISE(ABORT, 'reviews is append-only'); END;
CREATE TRIGGER reviews_no_delete BEFORE DELETE ON reviews BEGIN SELECT RAISE(ABORT, 'reviews is append-only'); END;
CREATE TRIGGER revocations_no_update BEFORE UPDATE ON revocations BEGIN SELECT RAISE(ABORT, 'revocations is append-only'); END;
CREATE TRIGGER revocations_no_delete BEFORE DELETE ON revocations BEGIN SELECT RAISE(ABORT, 'revocations is append-only'); END;
CREATE TRIGGER results_no_update BEFORE UPDATE ON results BEGIN SELECT RAISE(ABORT, 'results is append-only'); END;
CREATE TRIGGER results_no_delete BEFORE DELETE ON results BEGIN SELECT RAISE(ABORT, 'results is append-only'); END;
CREATE TRIGGER attempts_no_update BEFORE UPDATE ON attempts BEGIN SELECT RAISE(ABORT, 'attempts is append-only'); END;
CREATE TRIGGER attempts_no_delete BEFORE DELETE ON attempts BEGIN SELECT RAISE(ABORT, 'attempts is append-only'); END;
