package im.holdfast.client;

import java.io.FilterInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.net.InetAddress;
import java.net.Socket;
import java.net.SocketException;
import javax.net.SocketFactory;

/** Makes unconnected sockets, the only kind that OkHttp asks for, which report how many bytes each read has brought. */
final class CountingSocketFactory extends SocketFactory {
  /** Is told of each read, on the thread that made it. If it throws, so does the read. */
  interface Counter {
    void add(int bytes) throws IOException;
  }

  private final Counter counter;

  CountingSocketFactory(Counter counter) {
    this.counter = counter;
  }

  @Override
  public Socket createSocket() throws SocketException {
    Socket socket = new Socket() {
      @Override
      public InputStream getInputStream() throws IOException {
        return new FilterInputStream(super.getInputStream()) {
          @Override
          public int read(byte[] buffer, int offset, int length) throws IOException {
            int count = in.read(buffer, offset, length);
            if (count > 0) {
              counter.add(count);
            }
            return count;
          }
        };
      }
    };
    socket.setTcpNoDelay(true); // OkHttp leaves Nagle's algorithm on, which delays a command that follows another.
    return socket;
  }

  @Override
  public Socket createSocket(String host, int port) throws SocketException {
    throw unsupported();
  }

  @Override
  public Socket createSocket(String host, int port, InetAddress localHost, int localPort) throws SocketException {
    throw unsupported();
  }

  @Override
  public Socket createSocket(InetAddress host, int port) throws SocketException {
    throw unsupported();
  }

  @Override
  public Socket createSocket(InetAddress host, int port, InetAddress localHost, int localPort) throws SocketException {
    throw unsupported();
  }

  private static SocketException unsupported() {
    return new SocketException("this factory makes only unconnected sockets");
  }
}
