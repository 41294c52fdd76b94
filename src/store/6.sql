-- A caller is identified by the id of a principal, such as 'uid:1000', instead of a uid.
-- The runs hold most of a store's bytes, so they are not rewritten: an older run's principal is computed from its uid.
ALTER TABLE runs ADD COLUMN submitted_by TEXT;
ALTER TABLE runs ADD COLUMN principal TEXT GENERATED ALWAYS AS (coalesce(submitted_by, 'uid:' || uid, 'unknown')) VIRTUAL;
DROP INDEX runs_by_uid;
CREATE INDEX runs_by_principal ON runs (principal, finished);

ALTER TABLE uploads RENAME TO old_uploads;
CREATE TABLE uploads (
    principal TEXT NOT NULL,
    digest TEXT NOT NULL,
    at TEXT NOT NULL,
    PRIMARY KEY (principal, digest)
) STRICT, WITHOUT ROWID;
INSERT INTO uploads SELECT 'uid:' || uid, digest, at FROM old_uploads;
DROP TABLE old_uploads;

ALTER TABLE keys RENAME TO old_keys;
CREATE TABLE keys (
    principal TEXT NOT NULL,
    key TEXT NOT NULL,
    request TEXT NOT NULL,
    run TEXT NOT NULL,
    UNIQUE (principal, key)
) STRICT;
INSERT INTO keys SELECT 'uid:' || uid, key, request, run FROM old_keys;
DROP TABLE old_keys;

-- Each record that names a caller gains the field `principal`, and keeps all of its other fields.
-- A damaged record is left as it is, so that the store still opens and a check can report the record.
UPDATE queue SET record = json_set(record, '$.principal', 'uid:' || (record ->> '$.uid'))
    WHERE json_valid(record);
UPDATE budgets SET record = json_set(record, '$.opened.principal', 'uid:' || (record ->> '$.opened.uid'))
    WHERE json_valid(record);
UPDATE current_environments SET record = json_set(record, '$.adopted.principal', 'uid:' || (record ->> '$.adopted.uid'))
    WHERE json_valid(record);

DROP TRIGGER history_no_update;
UPDATE history SET record = json_set(record, '$.principal', 'uid:' || (record ->> '$.uid'))
    WHERE json_valid(record);
CREATE TRIGGER history_no_update BEFORE UPDATE ON history BEGIN SELECT RAISE(ABORT, 'history is append-only'); END;

DROP TRIGGER versions_no_update;
UPDATE versions SET record = json_set(record, '$.added.principal', 'uid:' || (record ->> '$.added.uid'))
    WHERE json_valid(record);
CREATE TRIGGER versions_no_update BEFORE UPDATE ON versions BEGIN SELECT RAISE(ABORT, 'versions is append-only'); END;

DROP TRIGGER reviews_no_update;
UPDATE reviews SET record = json_set(record, '$.reviewed.principal', 'uid:' || (record ->> '$.reviewed.uid'))
    WHERE json_valid(record);
CREATE TRIGGER reviews_no_update BEFORE UPDATE ON reviews BEGIN SELECT RAISE(ABORT, 'reviews is append-only'); END;

DROP TRIGGER revocations_no_update;
UPDATE revocations SET record = json_set(record, '$.principal', 'uid:' || (record ->> '$.uid'))
    WHERE json_valid(record);
CREATE TRIGGER revocations_no_update BEFORE UPDATE ON revocations BEGIN SELECT RAISE(ABORT, 'revocations is append-only'); END;

DROP TRIGGER results_no_update;
UPDATE results SET record = json_set(record, '$.accepted.principal', 'uid:' || (record ->> '$.accepted.uid'))
    WHERE json_valid(record);
CREATE TRIGGER results_no_update BEFORE UPDATE ON results BEGIN SELECT RAISE(ABORT, 'results is append-only'); END;
