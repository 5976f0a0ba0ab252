package im.holdfast.client;

import com.google.protobuf.ByteString;
import java.net.URI;
import java.time.Duration;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.function.Consumer;

/** What {@link HoldfastClient.Builder} was told. Only {@code onEvent} may be null. */
record Settings(
    URI url, Transport transport, Map<String, String> headers,
    Callable<String> token, String deviceId, ByteString loginExtra, boolean fromHead,
    Store store, Consumer<Message> onEphemeral, Consumer<ConnectionState> onState, Consumer<StreamEvent> onStream,
    Consumer<Event> onEvent, PresenceListener onPresence,
    Backoff backoff, Duration timeout, int maxCalls) {}
