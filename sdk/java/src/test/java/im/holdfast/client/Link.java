package im.holdfast.client;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.net.URI;
import java.util.ArrayList;
import java.util.List;

/** A TCP proxy in front of a test's server, which the test can cut and restore. */
final class Link implements AutoCloseable {
  /** Where clients connect. */
  final String url;
  private final URI server;
  private final ServerSocket listener = new ServerSocket(0, 50, InetAddress.getByName("127.0.0.1"));
  private final List<Socket> sockets = new ArrayList<>(); // guarded by this, as is down
  private boolean down;

  Link(String serverUrl) throws IOException {
    server = URI.create(serverUrl);
    url = "ws://127.0.0.1:" + listener.getLocalPort();
    start(() -> {
      try {
        while (true) {
          forward(listener.accept());
        }
      } catch (IOException e) {
        if (!listener.isClosed()) {
          throw new UncheckedIOException(e);
        }
      }
    });
  }

  private synchronized void forward(Socket client) throws IOException {
    if (down) {
      client.close();
      return;
    }
    Socket upstream = new Socket(server.getHost(), server.getPort());
    sockets.addAll(List.of(client, upstream));
    start(() -> copy(client, upstream));
    start(() -> copy(upstream, client));
  }

  private static void copy(Socket from, Socket to) {
    try (from; to) {
      to.setTcpNoDelay(true);
      from.getInputStream().transferTo(to.getOutputStream());
    } catch (IOException e) {
      return; // One end has been closed, and now both are.
    }
  }

  private static void start(Runnable task) {
    Thread thread = new Thread(task, "link");
    thread.setDaemon(true);
    thread.start();
  }

  /** Closes the connections, and any new ones until {@link #restore}. */
  synchronized void cut() throws IOException {
    down = true;
    for (Socket socket : sockets) {
      socket.close();
    }
    sockets.clear();
  }

  synchronized void restore() {
    down = false;
  }

  @Override
  public void close() throws IOException {
    listener.close();
    cut();
  }
}
