//! Keeps customers in SQLite, through a connection pool that the provider manages.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use r2d2_sqlite::SqliteConnectionManager;
use r2d2_sqlite::rusqlite::{self, OptionalExtension, Params};
use rocketmq_dubbo::{BoxError, Bytes, JavaException, Provider, ProviderConfig};
use rocketmq_examples::{Settings, run_program, stop_signal};

type Pool = r2d2::Pool<SqliteConnectionManager>;
type Json = Result<Bytes, JavaException>;

/// The methods block, so they are not `async`: each runs on one of the provider's workers.
#[rocketmq_dubbo::service(interface = "com.example.catalog.CustomerCommandApi")]
trait CustomerCommands {
    fn create_customer(&self, command_json: Bytes) -> Json;
    fn patch_customer(&self, customer_id: i64, command_json: Bytes) -> Json;
}

struct Customers(Pool);

impl CustomerCommands for Customers {
    fn create_customer(&self, command_json: Bytes) -> Json {
        self.change("INSERT INTO customers (fields) VALUES (json(?1))", (text(&command_json)?,))
    }

    fn patch_customer(&self, customer_id: i64, command_json: Bytes) -> Json {
        let statement = "UPDATE customers SET fields = json_patch(fields, ?2) WHERE id = ?1";
        self.change(statement, (customer_id, text(&command_json)?))
    }
}

impl Customers {
    /// Runs a statement that changes one customer, and returns that customer once it is stored.
    fn change(&self, statement: &str, parameters: impl Params) -> Json {
        let mut connection = self.0.get().map_err(JavaException::runtime)?;
        let transaction = connection.transaction().map_err(thrown)?;
        let statement = format!("{statement} RETURNING json_set(fields, '$.id', id)");
        let customer: Option<String> = transaction
            .query_row(&statement, parameters, |row| row.get(0))
            .optional()
            .map_err(thrown)?;
        transaction.commit().map_err(thrown)?;
        customer
            .map(Bytes::from)
            .ok_or_else(|| JavaException::illegal_argument("there is no such customer"))
    }
}

fn text(json: &[u8]) -> Result<&str, JavaException> {
    str::from_utf8(json).map_err(JavaException::illegal_argument)
}

fn thrown(error: rusqlite::Error) -> JavaException {
    let message = error.to_string();
    if message.contains("malformed JSON")
        || error.sqlite_error_code() == Some(rusqlite::ErrorCode::ConstraintViolation)
    {
        return JavaException::illegal_argument("the command is not a JSON object");
    }
    JavaException::runtime(message)
}

/// A Dubbo provider of CustomerCommandApi on a SQLite database
#[derive(Parser)]
struct Args {
    /// The database, which is created if it is missing
    #[arg(long, default_value = "customers.db")]
    database: PathBuf,
    #[command(flatten)]
    settings: Settings,
}

fn main() -> ExitCode {
    run_program(run)
}

async fn run(args: Args) -> Result<(), BoxError> {
    let config = ProviderConfig::from_properties(&args.settings.properties()?)?;
    let connections = config.executor.max_threads.try_into()?;
    let stop = stop_signal()?;

    let provider = Provider::start(config, async |module| {
        rusqlite::Connection::open(&args.database)?.execute_batch(
            "PRAGMA journal_mode = WAL;
             CREATE TABLE IF NOT EXISTS customers (
                 id INTEGER PRIMARY KEY,
                 fields TEXT NOT NULL CHECK (json_type(fields) = 'object')
             )",
        )?;
        let pool = Pool::builder()
            .max_size(connections)
            .min_idle(Some(1))
            .build(SqliteConnectionManager::file(&args.database))?;
        let pool = module.manage(pool, async |pool| {
            drop(pool);
            println!("the database is closed");
        });
        module.export(CustomerCommandsBinding::of(Customers(pool)));
        Ok(())
    })
    .await?;
    println!("dubbo-sql-provider is ready on {}", provider.address());

    stop.await;
    provider.shutdown().await;
    Ok(())
}
