package im.holdfast.client;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import com.google.protobuf.ByteString;
import im.holdfast.protocol.Begin;
import im.holdfast.protocol.BeginReason;
import im.holdfast.protocol.Command;
import im.holdfast.protocol.CommandType;
import im.holdfast.protocol.LoginCommand;
import im.holdfast.protocol.LoginReply;
import im.holdfast.protocol.MessageCommand;
import java.io.ByteArrayOutputStream;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.net.Socket;
import java.net.SocketException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.Base64;
import java.util.Map;
import java.util.TreeMap;

/** The server's end of one WebSocket, which does only what a test tells it to. It answers no ping. */
final class Peer {
  static final int TEXT = 1;
  static final int BINARY = 2;
  static final int CLOSE = 8;
  static final int PING = 9;
  static final int PONG = 10;

  record Frame(int opcode, byte[] payload) {}

  final Map<String, String> headers = new TreeMap<>(String.CASE_INSENSITIVE_ORDER);
  private final Socket socket;
  private final DataInputStream in;

  Peer(Socket socket) throws IOException {
    this.socket = socket;
    socket.setSoTimeout(Await.SECONDS * 1000);
    socket.setTcpNoDelay(true);
    in = new DataInputStream(socket.getInputStream());
    StringBuilder request = new StringBuilder();
    while (request.indexOf("\r\n\r\n") < 0) {
      request.append((char) in.readUnsignedByte());
    }
    request.toString().lines().map(line -> line.split(": ", 2)).filter(f -> f.length == 2)
        .forEach(f -> headers.put(f[0], f[1]));
  }

  Peer upgrade() throws IOException, NoSuchAlgorithmException {
    String challenge = headers.get("Sec-WebSocket-Key") + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"; // RFC 6455, 1.3
    byte[] proof = MessageDigest.getInstance("SHA-1").digest(challenge.getBytes(StandardCharsets.US_ASCII));
    String response = "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
        + "Sec-WebSocket-Accept: " + Base64.getEncoder().encodeToString(proof) + "\r\n\r\n";
    socket.getOutputStream().write(response.getBytes(StandardCharsets.US_ASCII));
    return this;
  }

  /** Refuses the handshake and keeps the socket open, as a load balancer does. */
  void refuseUpgrade() throws IOException {
    String response = "HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\n\r\n";
    socket.getOutputStream().write(response.getBytes(StandardCharsets.US_ASCII));
  }

  /** The next frame that is no ping. */
  Frame read() throws IOException {
    int opcode = in.readUnsignedByte() & 0xf;
    int length = in.readUnsignedByte() & 0x7f;
    byte[] payload = new byte[length == 127 ? (int) in.readLong() : length == 126 ? in.readUnsignedShort() : length];
    byte[] mask = in.readNBytes(4);
    in.readFully(payload);
    for (int i = 0; i < payload.length; i++) {
      payload[i] ^= mask[i % 4];
    }
    return opcode == PING ? read() : new Frame(opcode, payload);
  }

  /** The next command, which must be of this type. Heartbeats and pauses are passed over unless expected. */
  Command expect(CommandType type) throws IOException {
    Frame frame = read();
    assertEquals(BINARY, frame.opcode());
    Command command = Command.parseFrom(frame.payload());
    boolean incidental = command.getType() == CommandType.HEARTBEAT || command.getType() == CommandType.PAUSE;
    if (incidental && command.getType() != type) {
      return expect(type);
    }
    assertEquals(type, command.getType());
    return command;
  }

  /** Reads until the client has closed its end. */
  void expectEnd() throws IOException {
    try {
      in.readAllBytes();
    } catch (SocketException e) {
      assertEquals("Connection reset", e.getMessage());
    }
  }

  LoginCommand login() throws IOException {
    return login(LoginReply.newBuilder());
  }

  LoginCommand login(LoginReply.Builder terms) throws IOException {
    Command login = expect(CommandType.LOGIN);
    write(replyTo(login).setData(terms.setUserId("alice").build().toByteString()));
    return LoginCommand.parseFrom(login.getData());
  }

  static Command.Builder replyTo(Command command) {
    return Command.newBuilder().setTypeValue(command.getTypeValue()).setRequestId(command.getRequestId());
  }

  static im.holdfast.protocol.Cursor at(String stream, long seq) {
    return im.holdfast.protocol.Cursor.newBuilder().setStream(stream).setEpoch("e1").setSeq(seq).build();
  }

  void answer(Command command) throws IOException {
    write(replyTo(command));
  }

  void answer(Command command, com.google.protobuf.Message.Builder data) throws IOException {
    write(replyTo(command).setData(data.build().toByteString()));
  }

  void refuse(Command command, Code code) throws IOException {
    write(replyTo(command).setCode(code.ordinal()).setMsg("because"));
  }

  void begin(String stream, long seq, BeginReason reason) throws IOException {
    write(Wire.command(CommandType.BEGIN, Begin.newBuilder().setReason(reason)).toBuilder().setCursor(at(stream, seq)));
  }

  void live(String stream, long seq) throws IOException {
    write(Command.newBuilder().setType(CommandType.LIVE).setCursor(at(stream, seq)));
  }

  void deliver(String stream, long... seqs) throws IOException {
    for (long seq : seqs) {
      var message = MessageCommand.newBuilder().setSenderId("bob").setReceiverId("alice").setContent("m" + seq);
      write(Wire.command(CommandType.MESSAGE, message).toBuilder().setCursor(at(stream, seq)));
    }
  }

  void write(Command.Builder command) throws IOException {
    write(BINARY, true, command.build().toByteString());
  }

  void write(int opcode, boolean last, ByteString payload) throws IOException {
    var bytes = new ByteArrayOutputStream();
    var frame = new DataOutputStream(bytes);
    frame.writeByte((last ? 0x80 : 0) | opcode);
    if (payload.size() < 126) {
      frame.writeByte(payload.size());
    } else {
      frame.writeByte(126);
      frame.writeShort(payload.size());
    }
    payload.writeTo(frame);
    bytes.writeTo(socket.getOutputStream());
  }

  /** Sends a close frame and then a FIN. */
  void close(int code) throws IOException {
    write(CLOSE, true, ByteString.copyFrom(ByteBuffer.allocate(2).putShort((short) code).array()));
    socket.shutdownOutput();
  }

  /** Writes fragments of a message that never ends, until the client has closed its end. */
  void writeEndlessly() {
    ByteString part = ByteString.copyFrom(new byte[60_000]);
    assertThrows(IOException.class, () -> {
      for (int i = 0; i < 2000; i++) { // More than the sockets' buffers take.
        write(0, false, part);
      }
    });
  }

  /** Closes the socket without a close frame. */
  void cut() throws IOException {
    socket.close();
  }
}
