<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>beam-pipeline</groupId>
  <artifactId>lake</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency><groupId>org.apache.spark</groupId><artifactId>spark-hive_2.12</artifactId><version>3.5.3</version></dependency>
    <dependency><groupId>org.apache.hudi</groupId><artifactId>hudi-spark3.5-bundle_2.12</artifactId><version>0.15.0</version></dependency>
    <dependency><groupId>com.fasterxml.jackson.core</groupId><artifactId>jackson-core</artifactId><version>2.15.2</version></dependency>
  </dependencies>
</project>
