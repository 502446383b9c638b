-- One role for each service. Run it with psql 15 or newer, as an administrator, in a database of superagent's
-- own, with the passwords in the environment. Running it again changes only the passwords.
--
-- The Router's role makes and owns the tables. Whenever it takes the lead, it gives the others their rights.

\set ON_ERROR_STOP on
\getenv router ROUTER_PASSWORD
\getenv worker WORKER_PASSWORD
\getenv source_github SOURCE_GITHUB_PASSWORD
\getenv source_feishu SOURCE_FEISHU_PASSWORD
\getenv source_local SOURCE_LOCAL_PASSWORD
\getenv watchdog WATCHDOG_PASSWORD
\getenv panel PANEL_PASSWORD

BEGIN;

REVOKE ALL ON DATABASE :"DBNAME" FROM PUBLIC;
REVOKE ALL ON SCHEMA public FROM PUBLIC;

SELECT
    CASE WHEN to_regrole(role) IS NULL THEN format('CREATE ROLE %I', role) END,
    format('ALTER ROLE %I LOGIN PASSWORD %L', role, password),
    -- By default a schema named after a role comes first, and the panel can make schemas.
    format('ALTER ROLE %I SET search_path = public', role),
    format('GRANT CONNECT ON DATABASE %I TO %I', current_database(), role),
    format('GRANT USAGE ON SCHEMA public TO %I', role)
FROM (VALUES
    ('superagent_router', :'router'),
    ('superagent_worker', :'worker'),
    ('superagent_source_github', :'source_github'),
    ('superagent_source_feishu', :'source_feishu'),
    ('superagent_source_local', :'source_local'),
    ('superagent_watchdog', :'watchdog'),
    ('superagent_panel', :'panel')
) AS roles (role, password)
\gexec

GRANT CREATE ON SCHEMA public TO superagent_router;
GRANT CREATE ON DATABASE :"DBNAME" TO superagent_panel;

COMMIT;
