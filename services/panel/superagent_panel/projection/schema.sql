DROP SCHEMA IF EXISTS panel CASCADE;
CREATE SCHEMA panel;

-- Rows name events, and pages read the text from the log. Only `search` holds anything that people wrote.
CREATE TABLE panel.progress (revision text NOT NULL, position bigint NOT NULL, hash bytea NOT NULL);

CREATE TABLE panel.tickets (number bigint PRIMARY KEY, summary bytea NOT NULL);

CREATE TABLE panel.pulls (thread text COLLATE "C" PRIMARY KEY, day date NOT NULL, fate text NOT NULL);

CREATE TABLE panel.decisions (
    position bigint PRIMARY KEY,
    id       text COLLATE "C" NOT NULL,
    kind     text COLLATE "C" NOT NULL,
    rule     text COLLATE "C",
    trigger  text COLLATE "C" NOT NULL,
    by_rule  text COLLATE "C" GENERATED ALWAYS AS (kind || ':' || rule) STORED
);
CREATE INDEX ON panel.decisions (kind, position);
CREATE INDEX ON panel.decisions (by_rule, position);
CREATE INDEX ON panel.decisions (trigger, position);

CREATE TABLE panel.askers (
    id       text COLLATE "C" PRIMARY KEY,
    position bigint NOT NULL,
    trigger  text COLLATE "C" NOT NULL,
    times    bigint NOT NULL
);
CREATE INDEX ON panel.askers (position);

CREATE TABLE panel.figures (
    day   date,
    name  text COLLATE "C",
    value bigint NOT NULL,
    PRIMARY KEY (day, name)
);

CREATE TABLE panel.search (position bigint PRIMARY KEY, id text COLLATE "C" NOT NULL, terms tsvector NOT NULL);
CREATE INDEX ON panel.search USING gin (terms);
-- The planner's statistics would keep the commonest terms, out of an erasure's reach.
ALTER TABLE panel.search ALTER COLUMN terms SET STATISTICS 0;
