-- The names under which clients of Judge0's protocol know runs. The run may still be in the queue.
CREATE TABLE tickets (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    run TEXT NOT NULL UNIQUE,
    principal TEXT NOT NULL,
    -- Whether the client is still to be told that the run has finished.
    awaits_callback INTEGER NOT NULL,
    record TEXT NOT NULL
) STRICT;
CREATE INDEX tickets_by_principal ON tickets (principal);
CREATE INDEX tickets_awaiting_callback ON tickets (number) WHERE awaits_callback;

CREATE TRIGGER ticket_removed AFTER DELETE ON runs BEGIN
    DELETE FROM tickets WHERE run = old.id;
END;
