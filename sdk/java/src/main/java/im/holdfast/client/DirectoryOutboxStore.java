package im.holdfast.client;

import static java.nio.file.StandardOpenOption.CREATE;
import static java.nio.file.StandardOpenOption.READ;
import static java.nio.file.StandardOpenOption.WRITE;

import com.google.protobuf.ByteString;
import java.io.FileOutputStream;
import java.io.IOException;
import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.charset.StandardCharsets;
import java.nio.file.AccessDeniedException;
import java.nio.file.DirectoryStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.HashMap;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.regex.Pattern;
import java.util.zip.CRC32;

/**
 * Keeps an outbox in a directory, with one file for each message. Each write is atomic and synced. While an outbox is
 * open the directory is locked, against this process and others. Files that it did not write are left alone.
 */
public final class DirectoryOutboxStore implements OutboxStore {
  // A file is named by the SHA-256 of its key, as a key is any text. It holds a CRC-32 of the rest, the length of the
  // key, the key in UTF-8 and the record. Both numbers have four bytes and are big-endian.
  private static final Pattern RECORD = Pattern.compile("[0-9a-f]{64}\\.outbox");
  private static final Pattern TEMPORARY = Pattern.compile("[0-9a-f]{64}\\.outbox-?[0-9]+\\.tmp");
  private static final String LOCK = "outbox.lock";
  private static final int HEADER_BYTES = 2 * Integer.BYTES;
  /** The directories that this process has locked. Opening and closing a lock file a second time would unlock it. */
  private static final Set<Path> LOCKED = ConcurrentHashMap.newKeySet();

  private final Path directory;
  private Path realPath;
  private FileChannel lock; // null unless it is loaded

  /** Names the directory, which is made when an outbox opens. It does no I/O itself. */
  public DirectoryOutboxStore(Path directory) {
    this.directory = Objects.requireNonNull(directory, "directory");
  }

  /** Locks the directory and reads it. It fails if another outbox has it, or if a file is damaged, which it names. */
  @Override
  public synchronized Map<String, ByteString> load() throws IOException {
    if (!Files.isDirectory(directory)) {
      sync(Files.createDirectories(directory).toAbsolutePath().getParent());
    }
    Path real = directory.toRealPath();
    if (!LOCKED.add(real)) {
      throw inUse();
    }
    realPath = real;
    try {
      lock = FileChannel.open(directory.resolve(LOCK), CREATE, WRITE);
      if (lock.tryLock() == null) {
        throw inUse();
      }
      return readAll();
    } catch (IOException | RuntimeException e) {
      release();
      throw e;
    }
  }

  private IOException inUse() {
    return new IOException("another outbox is using " + directory);
  }

  private Map<String, ByteString> readAll() throws IOException {
    Map<String, ByteString> records = new HashMap<>();
    try (DirectoryStream<Path> files = Files.newDirectoryStream(directory)) {
      for (Path file : files) {
        String name = file.getFileName().toString();
        if (RECORD.matcher(name).matches()) {
          read(file, records);
        } else if (TEMPORARY.matcher(name).matches()) { // A crash has cut its write short.
          Files.delete(file);
        }
      }
    }
    return records;
  }

  private void read(Path file, Map<String, ByteString> records) throws IOException {
    byte[] bytes = Files.readAllBytes(file);
    ByteBuffer header = ByteBuffer.wrap(bytes);
    if (bytes.length >= HEADER_BYTES && header.getInt() == checksum(bytes)) {
      int keyLength = header.getInt();
      ByteString rest = ByteString.copyFrom(header);
      String key = keyLength >= 0 && keyLength <= rest.size() ? rest.substring(0, keyLength).toStringUtf8() : null;
      if (key != null && fileOf(key).equals(file)) {
        records.put(key, rest.substring(keyLength));
        return;
      }
    }
    throw new IOException("the outbox's file " + file + " is damaged; move it away to open the outbox without it");
  }

  @Override
  public void put(String key, ByteString record) throws IOException {
    byte[] keyBytes = key.getBytes(StandardCharsets.UTF_8);
    ByteBuffer content = ByteBuffer.allocate(HEADER_BYTES + keyBytes.length + record.size());
    content.putInt(0).putInt(keyBytes.length).put(keyBytes).put(record.toByteArray());
    content.putInt(0, checksum(content.array()));

    Path file = fileOf(key);
    Path temporary = Files.createTempFile(directory, file.getFileName().toString(), ".tmp"); // for its owner only
    try {
      try (FileOutputStream out = new FileOutputStream(temporary.toFile())) {
        out.write(content.array());
        out.getFD().sync();
      }
      Files.move(temporary, file, StandardCopyOption.ATOMIC_MOVE);
    } finally {
      Files.deleteIfExists(temporary);
    }
    sync(directory);
  }

  @Override
  public void delete(String key) throws IOException {
    if (Files.deleteIfExists(fileOf(key))) {
      sync(directory);
    }
  }

  /** Unlocks the directory. */
  @Override
  public synchronized void release() throws IOException {
    try {
      if (lock != null) {
        lock.close();
      }
    } finally {
      if (realPath != null) {
        LOCKED.remove(realPath);
      }
      lock = null;
      realPath = null;
    }
  }

  private Path fileOf(String key) {
    try {
      byte[] hash = MessageDigest.getInstance("SHA-256").digest(key.getBytes(StandardCharsets.UTF_8));
      return directory.resolve(String.format(Locale.ROOT, "%064x.outbox", new BigInteger(1, hash)));
    } catch (NoSuchAlgorithmException e) {
      throw new IllegalStateException("every Java platform has SHA-256", e);
    }
  }

  private static int checksum(byte[] content) {
    CRC32 crc = new CRC32();
    crc.update(content, Integer.BYTES, content.length - Integer.BYTES);
    return (int) crc.getValue();
  }

  /** Makes the names in a directory survive a crash. */
  private static void sync(Path names) throws IOException {
    try (FileChannel channel = FileChannel.open(names, READ)) {
      channel.force(true);
    } catch (AccessDeniedException e) {
      return; // Windows cannot open a directory.
    }
  }
}
