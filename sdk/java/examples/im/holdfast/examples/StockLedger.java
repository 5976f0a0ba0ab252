package im.holdfast.examples;

import im.holdfast.client.BatchStore;
import im.holdfast.client.Change;
import im.holdfast.client.Cursor;
import im.holdfast.client.HoldfastClient;
import im.holdfast.client.Message;
import im.holdfast.client.Recovery;
import im.holdfast.client.StreamId;
import im.holdfast.client.Update;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import java.util.concurrent.CompletableFuture;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * Keeps stock levels in a database, from a topic of changes such as {@code apples +5}. A snapshot is such lines,
 * counted from nothing. Each change is committed with its cursor in one transaction, so neither a reconnect nor a
 * crash can apply it twice or skip it. A backlog is committed in batches.
 */
public final class StockLedger implements BatchStore {
  /** Opens connections; {@code dataSource::getConnection} is one. */
  public interface Database {
    /** A connection that the ledger will close. */
    Connection open() throws SQLException;
  }

  private static final StreamId TOPIC = StreamId.topic("stock");
  private static final Pattern CHANGE = Pattern.compile("([\\w-]{1,64}) ([+-]?\\d{1,9})");

  private final Database database;

  /** Creates the tables if need be. */
  public StockLedger(Database database) throws SQLException {
    this.database = database;
    try (Connection db = database.open()) {
      execute(db, "CREATE TABLE IF NOT EXISTS stock (item VARCHAR(64) PRIMARY KEY, quantity BIGINT NOT NULL)");
      execute(db, """
          CREATE TABLE IF NOT EXISTS cursors (
            stream VARCHAR(200) PRIMARY KEY, epoch VARCHAR(200) NOT NULL, seq BIGINT NOT NULL, tag INT NOT NULL)""");
    }
  }

  /** Follows the topic until the client stops, and prints the stock as it changes. */
  public static void main(String[] args) throws SQLException, InterruptedException {
    if (args.length != 3) {
      System.err.println("usage: StockLedger URL TOKEN JDBC-URL");
      System.exit(2);
    }
    StockLedger ledger = new StockLedger(() -> DriverManager.getConnection(args[2]));
    try (HoldfastClient client = HoldfastClient.builder(args[0]).token(args[1]).store(ledger).build()) {
      client.subscribe(TOPIC.id(), Recovery.REPLAY).join();
      CompletableFuture<Void> closed = client.closed();
      Map<String, Long> shown = null;
      while (!closed.isDone()) {
        Map<String, Long> stock = ledger.stock();
        if (!stock.equals(shown)) {
          System.out.println(stock);
          shown = stock;
        }
        Thread.sleep(200);
      }
      closed.join();
    }
  }

  @Override
  public Collection<Cursor> cursors() throws SQLException {
    List<Cursor> cursors = new ArrayList<>();
    try (Connection db = database.open();
        PreparedStatement query = db.prepareStatement("SELECT stream, epoch, seq, tag FROM cursors");
        ResultSet row = query.executeQuery()) {
      while (row.next()) {
        cursors.add(new Cursor(StreamId.parse(row.getString(1)), row.getString(2), row.getLong(3), row.getInt(4)));
      }
    }
    return cursors;
  }

  @Override
  public void commit(Update update) throws SQLException {
    commitBatch(List.of(update));
  }

  @Override
  public void commitBatch(List<Update> updates) throws SQLException {
    Cursor last = updates.get(updates.size() - 1).cursor();
    try (Connection db = database.open()) {
      db.setAutoCommit(false);
      try {
        moveCursor(db, updates.get(0).previous(), last);
        if (last.stream().equals(TOPIC)) { // The user's inbox and groups arrive too.
          for (Update update : updates) {
            apply(db, update);
          }
        }
        db.commit(); // If its answer is lost, the client asks cursors() what came of it.
      } catch (SQLException | RuntimeException e) {
        db.rollback();
        throw e;
      }
    }
  }

  /** The quantity of each item. */
  public Map<String, Long> stock() throws SQLException {
    Map<String, Long> stock = new TreeMap<>();
    try (Connection db = database.open();
        PreparedStatement query = db.prepareStatement("SELECT item, quantity FROM stock");
        ResultSet row = query.executeQuery()) {
      while (row.next()) {
        stock.put(row.getString(1), row.getLong(2));
      }
    }
    return stock;
  }

  /**
   * Fails unless the saved cursor is the one that the client expects. It is not if a second process got there first,
   * or if a commit that was in doubt went through late; the client then reads the cursors again and resumes from them.
   */
  private static void moveCursor(Connection db, Optional<Cursor> previous, Cursor to) throws SQLException {
    if (previous.isEmpty()) {
      execute(db, "INSERT INTO cursors VALUES (?, ?, ?, ?)", to.stream().toString(), to.epoch(), to.seq(), to.tag());
      return;
    }
    Cursor from = previous.get();
    int moved = execute(db,
        "UPDATE cursors SET epoch = ?, seq = ?, tag = ? WHERE stream = ? AND epoch = ? AND seq = ? AND tag = ?",
        to.epoch(), to.seq(), to.tag(), to.stream().toString(), from.epoch(), from.seq(), from.tag());
    if (moved == 0) {
      throw new SQLException("the cursor of " + to.stream() + " has moved");
    }
  }

  private static void apply(Connection db, Update update) throws SQLException {
    Change change = update.change();
    if (change instanceof Message message) {
      add(db, message.content());
    } else if (change instanceof Change.Begin begin && begin.snapshot().isPresent()) {
      execute(db, "DELETE FROM stock");
      for (String line : begin.snapshot().get().toStringUtf8().lines().toList()) {
        add(db, line);
      }
    } else if (update.truncated() || change instanceof Change.Begin begin && begin.continuityLost()) {
      // Better stale than wrong. No cursor is saved, and the client asks again until there is a snapshot.
      throw new IllegalStateException("earlier changes are gone, and no snapshot covers them");
    }
  }

  private static void add(Connection db, String line) throws SQLException {
    Matcher change = CHANGE.matcher(line);
    if (!change.matches()) { // Throwing would bring it again, and hold up all that follows.
      System.err.println("skipping a line that is not ITEM AMOUNT");
      return;
    }
    String item = change.group(1);
    long amount = Long.parseLong(change.group(2));
    if (execute(db, "UPDATE stock SET quantity = quantity + ? WHERE item = ?", amount, item) == 0) {
      execute(db, "INSERT INTO stock VALUES (?, ?)", item, amount);
    }
  }

  private static int execute(Connection db, String sql, Object... values) throws SQLException {
    try (PreparedStatement statement = db.prepareStatement(sql)) {
      for (int i = 0; i < values.length; i++) {
        statement.setObject(i + 1, values[i]);
      }
      return statement.executeUpdate();
    }
  }
}
