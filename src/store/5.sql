-- How often a daemon has started a run that an earlier daemon left in the queue.
ALTER TABLE queue ADD COLUMN resumptions INTEGER NOT NULL DEFAULT 0;
