-- The envelope, facts and text are the record. The other columns repeat parts of them, for look-up.
CREATE TABLE events (
    position    bigint PRIMARY KEY CHECK (position > 0),
    id          text COLLATE "C" NOT NULL UNIQUE,
    type        text COLLATE "C" NOT NULL,
    thread      text COLLATE "C",
    ticket      text COLLATE "C",
    cause       text COLLATE "C",
    url         text COLLATE "C",
    marker      text COLLATE "C",
    envelope    bytea NOT NULL,
    facts       bytea NOT NULL,
    text        bytea,
    text_digest bytea NOT NULL,
    hash        bytea NOT NULL
);
CREATE INDEX ON events (type, position);
CREATE INDEX ON events (thread, position) WHERE thread IS NOT NULL;
CREATE INDEX ON events (ticket, position) WHERE ticket IS NOT NULL;
CREATE INDEX ON events (cause) WHERE cause IS NOT NULL;
CREATE INDEX ON events (url) WHERE url IS NOT NULL;
CREATE INDEX ON events (marker) WHERE marker IS NOT NULL;

CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'UPDATE' AND NEW.text IS NULL AND to_jsonb(NEW) - 'text' = to_jsonb(OLD) - 'text' THEN
        RETURN NEW;
    END IF;
    RAISE EXCEPTION 'the log is append-only: only the text of an event can be erased';
END $$;
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE ON events FOR EACH ROW EXECUTE FUNCTION refuse_change();
CREATE TRIGGER never_emptied BEFORE TRUNCATE ON events EXECUTE FUNCTION refuse_change();

CREATE FUNCTION refuse_gap() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF (
        SELECT max(position) - count(*) <> coalesce(
            (SELECT max(position) FROM events WHERE position < (SELECT min(position) FROM added)), 0
        ) FROM added
    ) THEN
        RAISE EXCEPTION 'positions in the log have no gaps';
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER gapless AFTER INSERT ON events REFERENCING NEW TABLE AS added EXECUTE FUNCTION refuse_gap();

CREATE TABLE blobs (
    id        text COLLATE "C" PRIMARY KEY,
    content   bytea NOT NULL,
    stored_at timestamptz NOT NULL DEFAULT now()
);

-- The planner's statistics would keep samples of the text, out of an erasure's reach.
ALTER TABLE events ALTER COLUMN text SET STATISTICS 0;
ALTER TABLE blobs ALTER COLUMN content SET STATISTICS 0;

CREATE TABLE cursors (name text PRIMARY KEY, value text NOT NULL);

CREATE TABLE snapshots (
    name     text PRIMARY KEY,
    revision text NOT NULL,
    position bigint NOT NULL,
    hash     bytea NOT NULL,
    state    bytea NOT NULL
);
