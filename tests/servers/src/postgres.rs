//! Postgres, its standbys, and PgBouncer.

use std::{
    env,
    fs::{self, File, Permissions},
    os::unix::{
        fs::{PermissionsExt, chown},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::{Child, Command},
    sync::LazyLock,
};

use tempfile::TempDir;
use tokio::task::spawn_blocking;
use tokio_postgres::{Client, Error, NoTls, SimpleQueryMessage};

use crate::{free_port, until};

/// Without `fsync`, a killed server still keeps all that it had written, and starts much sooner.
/// A dying server waits out `authentication_timeout` for a connection that has not said who it is,
/// and `kill` blocks the runtime that would say so.
const USUAL: &str = "listen_addresses = '127.0.0.1'
unix_socket_directories = ''
fsync = off
authentication_timeout = 3s
password_encryption = scram-sha-256
shared_buffers = 16MB
dynamic_shared_memory_type = mmap
wal_retrieve_retry_interval = 20ms";

/// The user and group of `nobody`, if the tests run as root: neither server agrees to do that.
static NOBODY: LazyLock<Option<(u32, u32)>> = LazyLock::new(|| {
    let id = |words: &[&str]| output(Command::new("id").args(words)).trim().parse::<u32>().unwrap();
    (id(&["-u"]) == 0).then(|| (id(&["-u", "nobody"]), id(&["-g", "nobody"])))
});

/// The folder of `initdb`, which Debian keeps off the path.
static PROGRAMS: LazyLock<PathBuf> = LazyLock::new(|| {
    let on_path = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect::<Vec<_>>();
    let mut debian: Vec<_> = fs::read_dir("/usr/lib/postgresql")
        .into_iter()
        .flatten()
        .flatten()
        .map(|version| version.path().join("bin"))
        .collect();
    debian.sort();
    let mut folders = on_path.into_iter().chain(debian.into_iter().rev());
    let initdb = folders.find_map(|folder| folder.join("initdb").canonicalize().ok());
    initdb.expect("cannot find initdb; scripts/test installs Postgres").with_file_name("")
});

/// The folders and files of a new cluster. Writing them out takes a tenth of the time of `initdb`.
static TEMPLATE: LazyLock<Vec<(PathBuf, Option<Vec<u8>>)>> = LazyLock::new(|| {
    let folder = owned_folder();
    let options = "--no-sync --auth=trust --username=mrtr --encoding=UTF8 --locale=C --wal-segsize=1 --pgdata=.";
    output(unprivileged(PROGRAMS.join("initdb"), folder.path()).args(options.split(' ')));
    let (mut found, mut unread) = (Vec::new(), vec![PathBuf::new()]);
    while let Some(parent) = unread.pop() {
        for item in fs::read_dir(folder.path().join(&parent)).unwrap().map(Result::unwrap) {
            let (name, is_folder) = (parent.join(item.file_name()), item.path().is_dir());
            unread.extend(is_folder.then(|| name.clone()));
            found.push((name, (!is_folder).then(|| fs::read(item.path()).unwrap())));
        }
    }
    found
});

fn output(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn unprivileged(program: PathBuf, folder: &Path) -> Command {
    let mut command = Command::new(program);
    if let Some((user, group)) = *NOBODY {
        command.uid(user).gid(group);
    }
    command.current_dir(folder);
    command
}

/// Postgres wants its folder and its key to be its own, and closed to others.
fn hand_over(path: &Path) {
    fs::set_permissions(path, Permissions::from_mode(if path.is_dir() { 0o700 } else { 0o600 })).unwrap();
    if let Some((user, group)) = *NOBODY {
        chown(path, Some(user), Some(group)).unwrap();
    }
}

fn owned_folder() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    hand_over(folder.path());
    folder
}

fn put(folder: &Path, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
    fs::write(folder.join(&name), contents).unwrap();
    hand_over(&folder.join(name));
}

fn spawn(command: &mut Command, folder: &Path) -> Child {
    let log = File::options().create(true).append(true).open(folder.join("log")).unwrap();
    let process = command.stderr(log).spawn();
    process.unwrap_or_else(|error| panic!("cannot start {command:?}; scripts/test installs it: {error}"))
}

async fn is_up(process: &mut Child, folder: &Path, port: u16) {
    until(async || {
        let log = || fs::read_to_string(folder.join("log")).unwrap();
        assert!(process.try_wait().unwrap().is_none(), "the server ended: {}", log());
        Session::open(&Postgres::url_at(port)).await.is_ok()
    })
    .await;
}

/// A real server on loopback, killed when this is dropped. Its superuser `mrtr` needs no password.
pub struct Postgres {
    pub port: u16,
    process: Child,
    folder: TempDir,
}

impl Postgres {
    /// Each setting is a line of the configuration file.
    pub async fn start(settings: &[&str]) -> Self {
        Self::start_with_files(settings, &[]).await
    }

    /// Each file is a name in the server's folder, such as `pg_hba.conf`, and what it holds.
    pub async fn start_with_files(settings: &[&str], files: &[(&str, &str)]) -> Self {
        let filling = spawn_blocking(|| {
            let folder = owned_folder();
            for (name, contents) in &*TEMPLATE {
                match contents {
                    Some(contents) => fs::write(folder.path().join(name), contents).unwrap(),
                    None => fs::create_dir(folder.path().join(name)).unwrap(),
                }
                hand_over(&folder.path().join(name));
            }
            folder
        });
        let folder = filling.await.unwrap();
        put(folder.path(), "postgresql.conf", format!("{USUAL}\n{}\n", settings.join("\n")));
        for (name, contents) in files {
            put(folder.path(), name, contents);
        }
        Self::run(folder).await
    }

    async fn run(folder: TempDir) -> Self {
        let port = free_port();
        let mut postgres = Self { port, process: Self::spawn(folder.path(), port), folder };
        is_up(&mut postgres.process, postgres.folder.path(), port).await;
        postgres
    }

    fn spawn(folder: &Path, port: u16) -> Child {
        spawn(unprivileged(PROGRAMS.join("postgres"), folder).args(["-D", ".", "-p", &port.to_string()]), folder)
    }

    pub fn url(&self) -> String {
        Self::url_at(self.port)
    }

    /// The URL of a server that is reached through this port, as a proxy's.
    pub fn url_at(port: u16) -> String {
        format!("postgres://mrtr@127.0.0.1:{port}/postgres")
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// A connection that lasts, for a transaction.
    pub async fn session(&self) -> Session {
        Session::open(&self.url()).await.unwrap()
    }

    /// As [`Session::sql`], on a new connection.
    pub async fn sql(&self, statements: &str) -> String {
        self.session().await.sql(statements).await
    }

    /// Runs one of Postgres's client programs against this server, in the server's folder.
    pub async fn client_program(&self, program: &str, arguments: &[&str]) -> String {
        let mut command = unprivileged(PROGRAMS.join(program), self.folder());
        command.args(["--dbname", &self.url()]).args(arguments);
        spawn_blocking(move || output(&mut command)).await.unwrap()
    }

    /// A crash, which takes the server's children with it.
    pub fn kill(&mut self) {
        if self.process.try_wait().unwrap().is_none() {
            let mut command = unprivileged(PROGRAMS.join("pg_ctl"), self.folder());
            output(command.args(["kill", "QUIT", &self.process.id().to_string()]));
            self.process.wait().unwrap();
        }
    }

    /// Starts it again after `kill`, on the same port and data.
    pub async fn restart(&mut self) {
        self.process = Self::spawn(self.folder.path(), self.port);
        is_up(&mut self.process, self.folder.path(), self.port).await;
    }

    /// Starts a server that follows this one, and serves reads.
    pub async fn standby(&self) -> Self {
        let folder = owned_folder();
        let target = format!("--pgdata={}", folder.path().display());
        self.client_program("pg_basebackup", &[&target, "--checkpoint=fast", "--no-sync", "--no-manifest", "-R"]).await;
        Self::run(folder).await
    }

    /// This standby gets all that its primary has so far, and nothing more. Needs Postgres 13.
    pub async fn lag_behind(&self, primary: &Self) {
        let (session, written) = (self.session().await, primary.sql("SELECT pg_current_wal_flush_lsn()").await);
        until(async || session.sql(&format!("SELECT pg_last_wal_receive_lsn() >= '{written}'")).await == "t").await;
        session.sql("ALTER SYSTEM SET primary_conninfo = ''").await;
        session.sql("SELECT pg_reload_conf()").await;
        until(async || primary.sql("SELECT count(*) FROM pg_stat_replication").await == "0").await;
    }

    /// Makes this standby a primary. What it had not received is lost.
    pub async fn promote(&self) {
        let session = self.session().await;
        session.sql("SELECT pg_promote(wait => false)").await;
        until(async || session.sql("SELECT pg_is_in_recovery()").await == "f").await;
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.kill();
    }
}

pub struct Session(Client);

impl Session {
    async fn open(url: &str) -> Result<Self, Error> {
        let (client, connection) = tokio_postgres::connect(url, NoTls).await?;
        tokio::spawn(connection);
        Ok(Self(client))
    }

    /// The rows that the statements give, one to a line, with `|` between the columns.
    pub async fn sql(&self, statements: &str) -> String {
        let replies = self.0.simple_query(statements).await.unwrap_or_else(|error| panic!("{statements}: {error:?}"));
        let rows = replies.iter().filter_map(|reply| match reply {
            SimpleQueryMessage::Row(row) => {
                Some((0..row.len()).map(|column| row.get(column).unwrap_or_default()).collect::<Vec<_>>().join("|"))
            }
            _ => None,
        });
        rows.collect::<Vec<_>>().join("\n")
    }
}

/// A real pooler in transaction mode, killed when this is dropped.
pub struct PgBouncer {
    pub port: u16,
    process: Child,
    folder: TempDir,
}

impl PgBouncer {
    pub async fn before(postgres: &Postgres) -> Self {
        let (folder, port) = (owned_folder(), free_port());
        // Taking the server connections in turn shows up whatever depends on a session.
        let settings = format!(
            "[databases]\npostgres = host=127.0.0.1 port={} user=mrtr\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
             listen_port = {port}\nunix_socket_dir =\nauth_type = any\npool_mode = transaction\n\
             default_pool_size = 3\nserver_round_robin = 1\nserver_login_retry = 0\n",
            postgres.port
        );
        put(folder.path(), "pgbouncer.ini", settings);
        let installed = Path::new("/usr/sbin/pgbouncer");
        let program = if installed.exists() { installed } else { Path::new("pgbouncer") };
        let process = spawn(unprivileged(program.into(), folder.path()).arg("pgbouncer.ini"), folder.path());
        let mut pooler = Self { port, process, folder };
        is_up(&mut pooler.process, pooler.folder.path(), port).await;
        pooler
    }

    pub fn url(&self) -> String {
        Postgres::url_at(self.port)
    }
}

impl Drop for PgBouncer {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}
