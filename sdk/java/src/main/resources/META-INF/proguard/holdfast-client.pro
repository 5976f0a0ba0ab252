# R8 reads these rules from the jar.

# The default transport and logger use parts of the JDK that Android lacks. The client does not load them there.
-dontwarn java.net.http.**
-dontwarn java.lang.System$Logger*

# protobuf-java finds the accessors of generated classes by name, its own descriptors' among them.
-keepclassmembers class * extends com.google.protobuf.GeneratedMessage { public *; }
-keepclassmembers class * extends com.google.protobuf.GeneratedMessage$Builder { public *; }
-keepclassmembers class * implements com.google.protobuf.ProtocolMessageEnum { public *; }
