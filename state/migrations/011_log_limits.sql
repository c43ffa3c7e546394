ALTER TABLE logs
    -- While a table is stuck, `position` waits for it. The entities that are no keys of `behind` have come to `reached`.
    ADD reached bigint NOT NULL DEFAULT 0,
    ADD behind jsonb NOT NULL DEFAULT '{}',
    ADD advanced_at timestamptz NOT NULL DEFAULT now(),
    ADD measured_at timestamptz,
    ADD rival_at timestamptz,  -- when another controller was last seen to follow it
    ADD script text;  -- the SQL that would give it what it lacks in the source

-- A log as it was when its connection's settings changed. Those are in the secret store, under this id.
CREATE TABLE former_logs (
    id bigint PRIMARY KEY DEFAULT fresh_number(),
    stream_id text NOT NULL REFERENCES streams ON DELETE CASCADE,
    name text NOT NULL,
    connection_id text NOT NULL,
    database text,
    origin bigint NOT NULL,
    since timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON former_logs (stream_id);

DELETE FROM jobs WHERE kind = 'measure-log';
INSERT INTO jobs (stream_id, kind) SELECT DISTINCT stream_id, 'tend-log' FROM logs;
