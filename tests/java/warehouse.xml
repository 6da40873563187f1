<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>beam-pipeline</groupId>
  <artifactId>warehouse</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency><groupId>org.apache.spark</groupId><artifactId>spark-sql_2.12</artifactId><version>3.5.3</version></dependency>
    <dependency><groupId>org.apache.spark</groupId><artifactId>spark-avro_2.12</artifactId><version>3.5.3</version></dependency>
  </dependencies>
</project>
