-- The content of small blobs whose files may not be on disk yet.
CREATE TABLE unsynced_blobs (
    number INTEGER PRIMARY KEY,
    content BLOB NOT NULL
) STRICT;
