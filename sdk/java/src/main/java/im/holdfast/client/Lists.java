package im.holdfast.client;

import java.util.Collections;
import java.util.List;
import java.util.stream.Collector;
import java.util.stream.Collectors;

/** Stands in for {@code Stream.toList}, which Android has only from API level 34. */
final class Lists {
  private Lists() {}

  static <T> Collector<T, ?, List<T>> immutable() {
    return Collectors.collectingAndThen(Collectors.toList(), Collections::unmodifiableList);
  }
}
