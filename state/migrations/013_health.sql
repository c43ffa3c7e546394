-- The facts from which streams/health/ judges a stream. Each `reason` is the name of a kind in core/reason.c.

-- Something that is so of a stream, or of one of its entities, until its keeper clears it.
CREATE TABLE conditions (
    stream_id text NOT NULL REFERENCES streams ON DELETE CASCADE,
    entity text,
    topic text NOT NULL,
    reason text NOT NULL,
    message text NOT NULL,
    since timestamptz NOT NULL DEFAULT now(),
    UNIQUE NULLS NOT DISTINCT (stream_id, entity, topic),
    FOREIGN KEY (stream_id, entity) REFERENCES entities ON DELETE CASCADE
);

ALTER TABLE jobs
    ADD reason text,  -- of its error
    ADD failing_since timestamptz,  -- the first of the failures in a row
    -- What it waits for. This holds only while the job is in hand under that fence.
    ADD wait_fence bigint,
    ADD wait_reason text,
    ADD wait_message text,
    ADD waiting_since timestamptz;

ALTER TABLE runs ADD reason text;  -- of its error
