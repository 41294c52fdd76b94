-- The runs that always have the same standing.
CREATE TABLE cohorts (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    record TEXT NOT NULL UNIQUE,
    language TEXT NOT NULL,
    problem TEXT,
    -- The state when it was last worked out. It serves to find runs and to notice changes, and is never shown.
    state TEXT,
    -- How many times something has happened since then that may have changed the state.
    doubts INTEGER NOT NULL
) STRICT;
CREATE INDEX cohorts_by_problem ON cohorts (problem);
CREATE INDEX cohorts_by_state ON cohorts (state);
CREATE INDEX cohorts_by_language ON cohorts (language);
CREATE INDEX cohorts_in_doubt ON cohorts (problem) WHERE doubts > 0;

-- What a listing shows of each run. A report can be large, and SQLite reads all of it to reach a column after it.
CREATE TABLE run_summaries (
    run TEXT PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    -- The run's place in the stream of events.
    number INTEGER NOT NULL UNIQUE,
    finished TEXT NOT NULL,
    principal TEXT NOT NULL,
    verdict TEXT NOT NULL,
    cohort INTEGER NOT NULL REFERENCES cohorts,
    replaced_by TEXT,
    -- How many bytes of the run's records count against its principal's quota.
    charged INTEGER NOT NULL,
    -- JSON: the rest of the summary.
    record TEXT NOT NULL
) STRICT, WITHOUT ROWID;

-- A damaged report counts as an empty one, so that the store still opens and a check can report the damage.
CREATE TEMP VIEW readable_runs AS
    SELECT *, json_object('language', coalesce(report ->> 'language', ''), 'terms', iif(report ->> 'problem' IS NULL, NULL, json_object(
        'problem', report ->> 'problem', 'version', report ->> 'version', 'oracle', oracle, 'environment', environment
    ))) AS cohort_record
    FROM (
        SELECT rowid AS number, id, finished, principal, verdict, oracle, environment, iif(json_valid(report), report, '{}') AS report
        FROM runs
    );

INSERT INTO cohorts (record, language, problem, state, doubts)
    SELECT record, record ->> 'language', problem, iif(problem IS NULL, NULL, 'valid'), problem IS NOT NULL
    FROM (SELECT DISTINCT cohort_record AS record, cohort_record ->> '$.terms.problem' AS problem FROM readable_runs);

INSERT INTO run_summaries SELECT
    id, number, finished, principal, verdict, (SELECT id FROM cohorts WHERE record = cohort_record), NULL, 0, json_object(
    'source', coalesce(report ->> 'source', ''),
    'passed', coalesce(report ->> 'passed', 0),
    'total', coalesce(report ->> 'total', 0),
    'score', report ->> 'score',
    'fail_fast', json(iif(
        verdict NOT IN ('CE', 'JE') AND json_array_length(report, '$.cases') < report ->> 'total', 'true', 'false'
    )),
    'cancelled', json(iif(verdict = 'JE' AND (report ->> 'error' = 'the run was cancelled' OR EXISTS (
        SELECT 1 FROM json_each(report, '$.cases') WHERE value ->> 'cause' = 'cancelled'
    )), 'true', 'false')),
    'samples_passed', iif(verdict = 'JE', (
        SELECT count(*) FROM json_each(report, '$.cases') WHERE value ->> 'sample' AND value ->> 'verdict' = 'AC'
    ), NULL),
    'cause', coalesce(
        (SELECT value ->> 'cause' FROM json_each(report, '$.cases') WHERE value ->> 'verdict' = verdict LIMIT 1),
        iif(
            report ->> '$.compile.nothing_to_run' OR report ->> '$.compile.cause' != 'exited'
                OR report ->> '$.compile.exit_code' IS NOT 0,
            report ->> '$.compile.cause',
            NULL
        )
    )
) FROM readable_runs;
DROP VIEW readable_runs;

DROP INDEX runs_by_principal;
DROP INDEX runs_by_verdict;
CREATE INDEX summaries_by_principal ON run_summaries (principal, finished, run);
CREATE INDEX summaries_by_cohort ON run_summaries (cohort, finished, run);
-- Each index costs each run a page to write. Runs with AC are common enough to be found through runs_by_age.
CREATE INDEX summaries_by_verdict ON run_summaries (verdict, finished, run) WHERE verdict != 'AC';

CREATE TRIGGER summary_added AFTER INSERT ON run_summaries WHEN new.charged > 0 BEGIN
    INSERT INTO usage (principal, bytes) VALUES (new.principal, new.charged) ON CONFLICT DO UPDATE SET bytes = bytes + new.charged;
END;
CREATE TRIGGER summary_removed AFTER DELETE ON run_summaries WHEN old.charged > 0 BEGIN
    UPDATE usage SET bytes = bytes - old.charged WHERE principal = old.principal;
END;

CREATE TABLE run_labels (
    run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    finished TEXT NOT NULL,
    PRIMARY KEY (run, key)
) STRICT, WITHOUT ROWID;
CREATE INDEX runs_by_label ON run_labels (key, value, finished, run);

-- Each time that a cohort became stale or valid again. These and the runs share one sequence of numbers.
CREATE TABLE standing_changes (
    number INTEGER PRIMARY KEY,
    cohort INTEGER NOT NULL REFERENCES cohorts ON DELETE CASCADE
) STRICT;
CREATE INDEX changes_by_cohort ON standing_changes (cohort);

-- The highest number in that sequence that no stored run has. A client may remember it, so it is never used again.
CREATE TABLE used_event_number (number INTEGER NOT NULL) STRICT;
INSERT INTO used_event_number VALUES (0);
CREATE TRIGGER run_number_used AFTER DELETE ON run_summaries BEGIN
    UPDATE used_event_number SET number = old.number WHERE number < old.number;
END;
CREATE TRIGGER change_number_used AFTER INSERT ON standing_changes BEGIN
    UPDATE used_event_number SET number = new.number;
END;

CREATE TABLE rejudge_jobs (
    number INTEGER PRIMARY KEY REFERENCES history,
    id TEXT NOT NULL UNIQUE,
    -- The job chooses only among the runs up to this number.
    last_run INTEGER NOT NULL,
    -- How many daemons have resumed the job since it last made progress.
    resumptions INTEGER NOT NULL DEFAULT 0,
    record TEXT NOT NULL
) STRICT;

-- The runs that each job has dealt with. `work` is a digest of all that decided the new verdict.
CREATE TABLE rejudged_runs (
    job INTEGER NOT NULL REFERENCES rejudge_jobs ON DELETE CASCADE,
    run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    outcome TEXT NOT NULL,
    work TEXT,
    record TEXT NOT NULL,
    PRIMARY KEY (run, job)
) STRICT, WITHOUT ROWID;
CREATE INDEX rejudged_by_outcome ON rejudged_runs (job, outcome, run);
CREATE INDEX rejudged_by_work ON rejudged_runs (job, work);

-- The version that waits to be published, and the entry of the history that made it the draft.
-- Until a problem is first published, `version` is its draft too.
ALTER TABLE problems ADD COLUMN draft INTEGER;
ALTER TABLE problems ADD COLUMN drafted INTEGER REFERENCES history;
-- The entry of the history that retired the problem.
ALTER TABLE problems ADD COLUMN retired INTEGER REFERENCES history;

-- The reviews of drafts that have not been published. They have no effect on a problem's current version.
CREATE TABLE draft_reviews (
    review INTEGER PRIMARY KEY REFERENCES reviews,
    problem TEXT NOT NULL,
    is_discarded INTEGER NOT NULL DEFAULT 0
) STRICT;

-- What an erasure still has to do: each blob to remove, and a null until the database has been rewritten.
CREATE TABLE unfinished_erasure (blob TEXT UNIQUE) STRICT;
