<?xml version="1.0" encoding="UTF-8"?>
<!-- Has japicmp compare the Java client's jar with that of the last release. `make breaking` builds and names both. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>

  <groupId>im.holdfast</groupId>
  <artifactId>holdfast-client-compat</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <build>
    <defaultGoal>japicmp:cmp</defaultGoal>
    <plugins>
      <plugin>
        <groupId>com.github.siom79.japicmp</groupId>
        <artifactId>japicmp-maven-plugin</artifactId>
        <version>0.27.0</version>
        <configuration>
          <oldVersion><file><path>${released.jar}</path></file></oldVersion>
          <newVersion><file><path>${today.jar}</path></file></newVersion>
          <dependencies>
            <dependency>
              <systemPath>${project.basedir}/../../../sdk/java/target/lib/protobuf-java.jar</systemPath>
            </dependency>
            <dependency>
              <systemPath>${project.basedir}/../../../sdk/java/target/test-lib/okhttp.jar</systemPath>
            </dependency>
          </dependencies>
          <parameter>
            <skipPomModules>false</skipPomModules>
            <onlyModified>true</onlyModified>
            <breakBuildOnBinaryIncompatibleModifications>true</breakBuildOnBinaryIncompatibleModifications>
            <breakBuildOnSourceIncompatibleModifications>true</breakBuildOnSourceIncompatibleModifications>
            <!-- These grow with each new protobuf field, and only generated classes, which are compared, implement them. -->
            <excludes>
              <exclude>im.holdfast.protocol.*OrBuilder#*()</exclude>
              <exclude>im.holdfast.protocol.*OrBuilder#*(*)</exclude>
            </excludes>
          </parameter>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
