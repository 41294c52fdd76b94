-- What each lone execution was given, as JSON, and the digest of its output.
CREATE TABLE executions (
    run TEXT PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    invocation TEXT NOT NULL,
    output TEXT
) STRICT, WITHOUT ROWID;

INSERT INTO executions SELECT id, json_object('stdin', input), iif(json_valid(report), report ->> '$.cases[0].stdout_digest', NULL)
    FROM runs WHERE oracle IS NULL;

-- How many bytes count against the principal's quota, and the principal's last run that needs the blob.
ALTER TABLE uploads ADD COLUMN charged INTEGER NOT NULL DEFAULT 0;
ALTER TABLE uploads ADD COLUMN run TEXT;

ALTER TABLE queue ADD COLUMN charged INTEGER NOT NULL DEFAULT 0;

-- For each principal: the sum of `charged` in uploads, queue and run_summaries, and how many of its denials were removed.
CREATE TABLE usage (
    principal TEXT PRIMARY KEY,
    bytes INTEGER NOT NULL DEFAULT 0,
    removed_denials INTEGER NOT NULL DEFAULT 0
) STRICT, WITHOUT ROWID;

CREATE TRIGGER upload_added AFTER INSERT ON uploads BEGIN
    INSERT INTO usage (principal, bytes) VALUES (new.principal, new.charged) ON CONFLICT DO UPDATE SET bytes = bytes + new.charged;
END;
CREATE TRIGGER upload_changed AFTER UPDATE ON uploads WHEN new.charged != old.charged BEGIN
    INSERT INTO usage (principal, bytes) VALUES (new.principal, new.charged)
        ON CONFLICT DO UPDATE SET bytes = bytes + new.charged - old.charged;
END;
CREATE TRIGGER upload_removed AFTER DELETE ON uploads BEGIN
    UPDATE usage SET bytes = bytes - old.charged WHERE principal = old.principal;
END;
CREATE TRIGGER run_queued AFTER INSERT ON queue WHEN new.charged > 0 BEGIN
    INSERT INTO usage (principal, bytes) VALUES (new.record ->> 'principal', new.charged)
        ON CONFLICT DO UPDATE SET bytes = bytes + new.charged;
END;
CREATE TRIGGER run_unqueued AFTER DELETE ON queue WHEN old.charged > 0 BEGIN
    UPDATE usage SET bytes = bytes - old.charged WHERE principal = old.record ->> 'principal';
END;

-- The entries of the history that newer denials of the same principal may replace. No other entry can be removed.
CREATE TABLE denials (number INTEGER PRIMARY KEY, principal TEXT NOT NULL) STRICT;
CREATE INDEX denials_by_principal ON denials (principal);
DROP TRIGGER history_no_delete;
CREATE TRIGGER history_no_delete BEFORE DELETE ON history WHEN old.number NOT IN (SELECT number FROM denials)
    BEGIN SELECT RAISE(ABORT, 'history is append-only'); END;
