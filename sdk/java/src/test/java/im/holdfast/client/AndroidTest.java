package im.holdfast.client;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.logging.Level;
import java.util.logging.Logger;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

/** Loads the client where, as on Android, there is neither java.net.http nor System.Logger. */
class AndroidTest {
  private static final String PACKAGE = "im.holdfast.client.";

  /** Defines the client's classes and this test's anew, and finds no class that Android lacks. */
  private static final class Loader extends URLClassLoader {
    Loader() {
      super(new URL[] {location(HoldfastClient.class), location(AndroidTest.class)},
          AndroidTest.class.getClassLoader());
    }

    @Override
    protected Class<?> loadClass(String name, boolean resolve) throws ClassNotFoundException {
      if (name.startsWith("java.net.http.") || name.startsWith("java.lang.System$Logger")) {
        throw new ClassNotFoundException(name);
      }
      if (!name.startsWith(PACKAGE)) {
        return super.loadClass(name, resolve);
      }
      Class<?> loaded = findLoadedClass(name);
      return loaded != null ? loaded : findClass(name);
    }
  }

  /** What the test runs under the loader. */
  public static final class Application implements Runnable {
    @Override
    public void run() {
      HoldfastClient.Builder builder = HoldfastClient.builder("wss://chat.example.com").token("t").header("X", "y");
      assertTrue(assertThrows(IllegalStateException.class, builder::build).getMessage().contains("OkHttpTransport"));
      builder.transport(new OkHttpTransport()).build().close();
      assertThrows(IllegalArgumentException.class, builder.header("X", "a\r\nb")::build);
      Log.ERROR.log("from Android", null);
    }
  }

  private static URL location(Class<?> type) {
    return type.getProtectionDomain().getCodeSource().getLocation();
  }

  @Test
  void everyClassButTheDefaultTransportsPassesVerification() throws Exception {
    Set<String> failed = new TreeSet<>();
    Path classes = Path.of(location(HoldfastClient.class).toURI()).resolve(PACKAGE.replace('.', '/'));
    try (Loader loader = new Loader(); Stream<Path> files = Files.list(classes)) {
      for (Path file : files.toList()) {
        String name = file.getFileName().toString().replace(".class", "");
        try {
          Class.forName(PACKAGE + name, true, loader);
        } catch (NoClassDefFoundError e) {
          failed.add(name);
        }
      }
    }
    failed.removeAll(Set.of("JdkTransport", "Log$ToSystemLogger")); // Whether these fail is up to the JVM.
    assertEquals(Set.of("JdkConnection", "JdkTransport$Shared"), failed);
  }

  @Test
  void theBuilderAsksForATransportAndTheLogGoesToJavaLogging() throws IOException, ReflectiveOperationException {
    List<Level> levels = new CopyOnWriteArrayList<>();
    Logger logger = Logger.getLogger("im.holdfast.client");
    logger.setFilter(record -> !"from Android".equals(record.getMessage()) || levels.add(record.getLevel()));
    try (Loader loader = new Loader()) {
      ((Runnable) loader.loadClass(Application.class.getName()).getConstructor().newInstance()).run();
    } finally {
      logger.setFilter(null);
    }
    assertEquals(List.of(Level.SEVERE), levels);
  }
}
