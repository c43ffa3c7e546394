-- Who this state is to the tables and slots that it uses. core/state_copy.h explains `copy` and `home`.
CREATE TABLE installation (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    id bigint NOT NULL DEFAULT ('x' || right(gen_random_uuid()::text, 12))::bit(48)::bigint,
    copy bigint,
    home text
);
INSERT INTO installation DEFAULT VALUES;

ALTER TABLE streams ADD taken_over_at timestamptz;  -- by the last `weir sync takeover`

-- The landmarks of the source for which a person has allowed its next claim.
ALTER TABLE entities ADD takeover jsonb;

-- What each connection was last found to lead to; see core/landmarks.h. They hold for that revision alone.
CREATE TABLE landmarks (
    connection_id text REFERENCES connections ON DELETE CASCADE,
    database text,  -- '' for the connection's own
    revision bigint NOT NULL,
    landmarks jsonb NOT NULL,
    PRIMARY KEY (connection_id, database)
);
