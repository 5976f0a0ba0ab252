-- The archive's first schema. docs/archive.md describes it.
--
-- Names are compared as bytes, hence COLLATE "C". Whatever a user has written is bytea, so that any bytes come back as they
-- were. Every key of the two large tables starts with stream or includes it, so that they can be distributed by it.

-- +goose Up

-- The archive's one row.
CREATE TABLE holdfast_archive (
    only_row      boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    name          text,                      -- the --name of the cluster that first used it
    needs_version integer NOT NULL,          -- a StateServer that knows only earlier migrations must not use it
    feed_head     bigint NOT NULL DEFAULT 0, -- the newest position in holdfast_feed
    feed_salt     bigint NOT NULL DEFAULT 0, -- and its salt
    feed_dropped  bigint NOT NULL DEFAULT 0  -- the newest position that retention has taken
);
INSERT INTO holdfast_archive (needs_version) VALUES (1);

-- How far each stream is archived. Whoever copies a stream holds the lock of its row.
CREATE TABLE holdfast_streams (
    stream  text COLLATE "C" PRIMARY KEY,
    epoch   text NOT NULL DEFAULT '',   -- empty if the stream has been deleted, or its user only has a ban
    branch  integer NOT NULL DEFAULT 0, -- rises whenever seqs start again or are reused
    head    bigint NOT NULL DEFAULT 0,
    tag     bigint NOT NULL DEFAULT 0,  -- of the head
    floor   bigint NOT NULL DEFAULT 0,  -- the seq before the oldest entry
    gap     bigint NOT NULL DEFAULT 0,  -- the seq after which no entry is missing
    version bigint NOT NULL DEFAULT 0   -- the number of the last copy
) WITH (fillfactor = 70);

CREATE TABLE holdfast_entries (
    seq       bigint NOT NULL,
    stored_at timestamptz NOT NULL,
    branch    integer NOT NULL,
    revision  integer NOT NULL,
    recalled  boolean NOT NULL,
    orphan    boolean NOT NULL DEFAULT false, -- Redis lost it and reused its seq, so only the feed shows it
    stream    text COLLATE "C" NOT NULL,
    epoch     text NOT NULL,
    party     text COLLATE "C",               -- of a message: in an inbox the peer, and elsewhere the sender
    digest    bytea,                          -- of a message: its sender, receiver and uuid
    reactors  text[] COLLATE "C",             -- of a message with reactions
    entry     bytea NOT NULL,                 -- as Redis has it
    PRIMARY KEY (stream, seq, branch)
) WITH (autovacuum_vacuum_scale_factor = 0.02);
-- One index serves both for a page of a conversation and for all that a user has written. With the digest in
-- it, the search for one message of a conversation reads no other's row.
CREATE INDEX holdfast_entries_party ON holdfast_entries (party, stream, seq, digest) WHERE party IS NOT NULL;
CREATE INDEX holdfast_entries_reactors ON holdfast_entries USING gin (reactors) WHERE reactors IS NOT NULL;
CREATE INDEX holdfast_entries_orphans ON holdfast_entries (digest) WHERE orphan;

-- What a stream has beside its log, field by field as Redis has it: members, checkpoints, marks, bans and the snapshot.
CREATE TABLE holdfast_fields (
    stream text COLLATE "C" NOT NULL,
    part   text COLLATE "C" NOT NULL,
    field  bytea NOT NULL,
    value  bytea NOT NULL,
    PRIMARY KEY (stream, part, field)
) WITH (fillfactor = 80, autovacuum_vacuum_scale_factor = 0.05);

-- The epochs that are over, so that a Redis that goes back in time cannot revive one.
CREATE TABLE holdfast_ended (
    stream   text COLLATE "C" NOT NULL,
    epoch    text NOT NULL,
    purge_at timestamptz, -- when its entries are to be deleted; null if they have been, or are kept
    PRIMARY KEY (stream, epoch)
);
CREATE INDEX holdfast_ended_purge ON holdfast_ended (purge_at) WHERE purge_at IS NOT NULL;

-- What each transaction archived. Positions are in the order of the commits, and have no holes.
CREATE TABLE holdfast_feed (
    position        bigint PRIMARY KEY,
    salt            bigint NOT NULL, -- random, which shows when a position is used again after a backup was restored
    newest          timestamptz NOT NULL,
    streams         text[] NOT NULL, -- with the next three, ranges of entries; one is empty if only fields changed
    branches        integer[] NOT NULL,
    afters          bigint[] NOT NULL,
    lasts           bigint[] NOT NULL,
    deleted_streams text[] NOT NULL,
    deleted_epochs  text[] NOT NULL
);
