ALTER TABLE entities ADD known_columns jsonb;  -- see streams/run/withhold.h
