-- The runs that have been admitted and not yet stored, in order of arrival.
CREATE TABLE queue (
    number INTEGER PRIMARY KEY,
    run TEXT NOT NULL UNIQUE,
    budget TEXT REFERENCES budgets (id),
    record TEXT NOT NULL,
    -- JSON: the digests of the blobs that it needs, and all that it takes to judge it.
    blobs TEXT NOT NULL,
    plan TEXT NOT NULL
) STRICT;
CREATE INDEX queue_by_budget ON queue (budget) WHERE budget IS NOT NULL;

-- Idempotency keys, each with the digest of its request. A key lasts as long as its run.
CREATE TABLE keys (uid INTEGER NOT NULL, key TEXT NOT NULL, request TEXT NOT NULL, run TEXT NOT NULL, UNIQUE (uid, key)) STRICT;

CREATE INDEX runs_by_uid ON runs (uid, finished);
CREATE INDEX runs_by_verdict ON runs (verdict, finished);
