package im.holdfast.client;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.protobuf.ByteString;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.List;
import org.junit.jupiter.api.Test;

class JdkConnectionTest {
  private final FakeSocket socket = new FakeSocket();
  private final JdkConnection connection = socket.connection;

  @Test
  void requestsTheNextMessageOnlyOnResume() {
    socket.receive("a", false);
    socket.receive("b", true);
    assertEquals(List.of("ab"), socket.messages);
    assertEquals(0, socket.demand.get());
    socket.onLoop(connection::resume);
    assertEquals(1, socket.demand.get());
  }

  @Test
  void pingsAndPongsAreRequestedAgain() {
    socket.demand.set(0);
    socket.onLoop(() -> connection.onPing(socket, ByteBuffer.allocate(0)));
    assertEquals(1, socket.demand.getAndSet(0));
    socket.onLoop(() -> connection.onPong(socket, ByteBuffer.allocate(0)));
    assertEquals(1, socket.demand.get());
  }

  @Test
  void hasOneSendOutstanding() {
    socket.onLoop(() -> List.of("a", "b", "c").forEach(text -> connection.write(ByteString.copyFromUtf8(text))));
    for (int outstanding = 1; outstanding <= 3; outstanding++) {
      assertEquals(outstanding, socket.sends.size());
      socket.onLoop(() -> socket.sends.get(socket.sends.size() - 1).complete(socket));
    }
    assertFalse(connection.isWriting());
  }

  @Test
  void anErrorAndACloseAndAFailedSendEndItOnce() {
    socket.onLoop(() -> connection.write(ByteString.EMPTY));
    socket.onLoop(() -> {
      connection.onError(socket, new IOException("reset"));
      connection.onClose(socket, 1006, "");
      socket.sends.get(0).completeExceptionally(new IOException("broken pipe"));
    });
    assertEquals(1, socket.endings.size());
    assertTrue(socket.aborted);
  }

  @Test
  void aFailedSendAloneEndsIt() throws Exception {
    socket.onLoop(() -> connection.write(ByteString.EMPTY));
    socket.sends.get(0).completeExceptionally(new IOException("broken pipe"));
    Await.until("the end", () -> !socket.endings.isEmpty());
    assertEquals(1006, socket.endings.get(0).closeCode());
  }

  @Test
  void aFailedSendReadsOnToTheCloseCode() {
    socket.receive("being committed", true);
    socket.onLoop(() -> connection.write(ByteString.EMPTY));
    socket.onLoop(() -> socket.sends.get(0).completeExceptionally(new IOException("broken pipe")));
    socket.receive("in the way", true);
    socket.onLoop(() -> connection.onClose(socket, 4004, ""));
    assertEquals(List.of("being committed"), socket.messages);
    assertEquals(4004, socket.endings.get(0).closeCode());
  }

  @Test
  void aLateCallbackIsIgnored() {
    socket.onLoop(connection::close);
    socket.receive("late", true);
    socket.onLoop(() -> connection.onClose(socket, 1000, ""));
    socket.receive("later", true);
    assertEquals(List.of(), socket.messages);
  }

  @Test
  void aLateDialClosesItself() {
    JdkConnection overtaken = new JdkConnection(null, 1, socket.threads, socket);
    socket.onLoop(overtaken::close);
    assertFalse(socket.aborted);
    socket.onLoop(() -> overtaken.onOpen(socket));
    assertTrue(socket.aborted);
  }
}
